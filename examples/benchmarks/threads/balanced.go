// As balanced.c, with sixteen goroutines for each phase. Usage: balanced PHASES STEPS
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
)

func main() {
	phases, _ := strconv.Atoi(os.Args[1])
	steps, _ := strconv.ParseUint(os.Args[2], 10, 64)
	runtime.GOMAXPROCS(16)
	var mutex sync.Mutex
	var total uint64
	for phase := 0; phase < phases; phase++ {
		var group sync.WaitGroup
		for each := 0; each < 16; each++ {
			group.Add(1)
			go func(state uint64) {
				for step := uint64(0); step < steps; step++ {
					state = (state^state>>29)*6364136223846793005 + step
				}
				mutex.Lock()
				total += state
				mutex.Unlock()
				group.Done()
			}(uint64(each))
		}
		group.Wait()
	}
	println(total)
}
