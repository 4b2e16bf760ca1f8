// As balanced.c, with Rust's mutex and barrier. Usage: balanced PHASES STEPS
use std::sync::{Barrier, Mutex};

fn main() {
    let numbers: Vec<u64> = std::env::args().skip(1).map(|word| word.parse().unwrap()).collect();
    let (barrier, total) = (Barrier::new(16), Mutex::new(0u64));
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for phase in 0..numbers[0] {
                    let mut state = phase;
                    for step in 0..numbers[1] {
                        state = (state ^ state >> 29).wrapping_mul(6364136223846793005).wrapping_add(step);
                    }
                    *total.lock().unwrap() ^= state;
                    barrier.wait();
                }
            });
        }
    });
    println!("{}", total.lock().unwrap());
}
