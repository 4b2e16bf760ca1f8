#!/bin/sh -e
# sysbench's transactions on its default table, from three connections.
. "$(dirname "$0")/mariadb.sh"
load="sysbench oltp_read_write --mysql-socket=/run/socket --mysql-user=root --mysql-db=test --threads=3 --time=0"
$load --rand-seed=1 --events=150 run >/dev/null
$load --rand-seed=2 --events=100000 run >/dev/null &
sleep 0.2
jitterlab-mark begin
wait $!
