#!/bin/sh -e
# TPC-H's query 2, the minimum cost supplier, from three connections.
. "$(dirname "$0")/mariadb.sh"

query() { # size, metal, region
    echo "select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
        from part, supplier, partsupp, nation, region
        where p_partkey = ps_partkey and s_suppkey = ps_suppkey and p_size = $1 and p_type like '%$2'
            and s_nationkey = n_nationkey and n_regionkey = r_regionkey and r_name = '$3'
            and ps_supplycost = (
                select min(ps_supplycost) from partsupp, supplier, nation, region
                where p_partkey = ps_partkey and s_suppkey = ps_suppkey and s_nationkey = n_nationkey
                    and n_regionkey = r_regionkey and r_name = '$3')
        order by s_acctbal desc, n_name, s_name, p_partkey limit 100;"
}

$sql -e "$(query 15 BRASS EUROPE)" >warm
[ "$(wc -l <warm)" = 101 ]
for client in "7 TIN ASIA" "23 STEEL AMERICA" "41 COPPER AFRICA"; do
    $sql -e "$(query $client) $(query $client)" >/dev/null &
done
sleep 0.2
jitterlab-mark begin
wait $!
