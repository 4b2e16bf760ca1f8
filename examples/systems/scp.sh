#!/bin/sh -e
# Copy a large file in or out. The remote side is sshd, and touches no disk: it reads a hole, or writes to /dev/null.
ifconfig lo mtu 1500
echo 'sshd:x:100:65534::/run/sshd:/bin/false' >>/etc/passwd
mkdir /run/sshd
/usr/sbin/sshd -f /dev/null -h "$PWD/host" -o ListenAddress=127.0.0.1 -o StrictModes=no \
    -o AuthorizedKeysFile="$PWD/user.pub"
until netstat -ltn | grep -q :22; do sleep 0.02; done

# -O is the protocol that scp had at the time of the paper.
copy="scp -O -q -i user -o StrictHostKeyChecking=no"
if [ "$1" = in ]; then
    truncate -s 10G remote
    $copy "127.0.0.1:$PWD/remote" local &
else
    $copy local 127.0.0.1:/dev/null &
fi

# By then a guest of 256 MiB is writing back what it has received.
until [ "$(cat /sys/class/net/lo/statistics/rx_bytes)" -gt 32000000 ]; do kill -0 $!; sleep 0.05; done
jitterlab-mark begin
wait $!
