#!/bin/sh -e
# Threads wake each other while other work keeps both CPUs busy, so that each tick interrupts something. That work is
# left out, which keeps the recording short.
./busy 400 &
./busy 400 &
./waking
wait
