// Command goroutines spins in 1,000 goroutines, partly in C, under Go's own CPU profiler.
package main

// static long c_spin(long n) { volatile long sum = 0; while (n--) sum += n; return sum; }
import "C"

import (
	"fmt"
	"os"
	"runtime/pprof"
	"sync"
)

//go:noinline
func goSpin() (sum int) {
	for i := 0; i < 500000; i++ {
		sum += i % 7
	}
	return sum
}

func main() {
	file, err := os.Create(os.Args[1])
	if err != nil || pprof.StartCPUProfile(file) != nil {
		os.Exit(1)
	}
	var group sync.WaitGroup
	for i := 0; i < 1000; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			goSpin()
			C.c_spin(50000)
		}()
	}
	group.Wait()
	pprof.StopCPUProfile()
	fmt.Println("done")
}
