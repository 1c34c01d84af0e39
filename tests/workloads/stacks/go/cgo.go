package main

// void c_compute(void);
// void c_call_back(void);
import "C"

//export goCallback
func goCallback() {
	compute()
}

func init() {
	modes["cgo"] = func() { C.c_compute() }
	modes["callback"] = func() { C.c_call_back() }
}
