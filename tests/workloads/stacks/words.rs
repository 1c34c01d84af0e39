// Counts and sorts words for as many seconds as its argument says.
use std::collections::HashMap;
use std::time::Instant;

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let start = Instant::now();
    let mut distinct = 0;

    while start.elapsed().as_secs_f64() < seconds {
        let mut counts: HashMap<String, u32> = HashMap::new();
        for i in 0..20_000u64 {
            *counts.entry(format!("word{}", i * i % 4999)).or_default() += 1;
        }
        let mut words: Vec<_> = counts.into_iter().collect();
        words.sort();
        distinct += words.len();
    }
    println!("{}", distinct);
}
