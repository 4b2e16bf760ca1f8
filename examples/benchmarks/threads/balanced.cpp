// As balanced.c, with C++20's barrier. Usage: balanced PHASES STEPS
#include <barrier>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

int main(int, char **words)
{
    const long phases = std::atol(words[1]), steps = std::atol(words[2]);
    std::barrier barrier(16);
    std::mutex mutex;
    unsigned long total = 0;
    {
        std::vector<std::jthread> threads;
        for (int each = 0; each < 16; each++)
            threads.emplace_back([&] {
                for (long phase = 0; phase < phases; phase++) {
                    unsigned long state = phase;
                    for (long step = 0; step < steps; step++)
                        state = (state ^ state >> 29) * 6364136223846793005UL + step;
                    mutex.lock(), total += state, mutex.unlock();
                    barrier.arrive_and_wait();
                }
            });
    }
    std::printf("%lu\n", total);
}
