-- The five tables that TPC-H's query 2 reads, with the rows that they have in a database of 1 GB. The columns, keys and
-- ranges are the benchmark's. The values are checksums of the keys, so this is not its data.
create table region (r_regionkey int primary key, r_name char(25) not null, r_comment varchar(152));
create table nation (
    n_nationkey int primary key, n_name char(25) not null, n_regionkey int not null, n_comment varchar(152),
    key (n_regionkey));
create table supplier (
    s_suppkey int primary key, s_name char(25) not null, s_address varchar(40) not null, s_nationkey int not null,
    s_phone char(15) not null, s_acctbal decimal(15, 2) not null, s_comment varchar(101) not null, key (s_nationkey));
create table part (
    p_partkey int primary key, p_name varchar(55) not null, p_mfgr char(25) not null, p_brand char(10) not null,
    p_type varchar(25) not null, p_size int not null, p_container char(10) not null,
    p_retailprice decimal(15, 2) not null, p_comment varchar(23) not null);
create table partsupp (
    ps_partkey int, ps_suppkey int, ps_availqty int not null, ps_supplycost decimal(15, 2) not null,
    ps_comment varchar(199) not null, primary key (ps_partkey, ps_suppkey));

insert into region
select seq, elt(seq + 1, 'AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST'), md5(seq) from seq_0_to_4;

insert into nation select seq, concat('NATION ', seq), seq % 5, md5(seq) from seq_0_to_24;

insert into supplier
select seq, concat('Supplier#', lpad(seq, 9, '0')), left(md5(seq), 25), crc32(md5(seq)) % 25, left(sha1(seq), 15),
    crc32(sha1(seq)) % 1099999 / 100 - 999.99, sha2(seq, 256)
from seq_1_to_10000;

insert into part
select seq, md5(seq), concat('Manufacturer#', 1 + seq % 5), concat('Brand#', 11 + seq % 45),
    concat_ws(' ', elt(1 + draw % 6, 'STANDARD', 'SMALL', 'MEDIUM', 'LARGE', 'ECONOMY', 'PROMO'),
        elt(1 + draw div 6 % 5, 'ANODIZED', 'BURNISHED', 'PLATED', 'POLISHED', 'BRUSHED'),
        elt(1 + draw div 30 % 5, 'TIN', 'NICKEL', 'BRASS', 'STEEL', 'COPPER')),
    1 + draw div 150 % 50, 'MED BOX', 900 + seq % 120000 / 100, left(md5(seq), 14)
from (select seq, crc32(md5(seq)) as draw from seq_1_to_200000) as drawn;

insert into partsupp
select part, (part + seq % 4 * (2500 + (part - 1) div 10000)) % 10000 + 1, 1 + draw % 9999,
    1 + draw div 9999 % 99901 / 100, repeat(hex(draw), 15)
from (select seq, 1 + seq div 4 as part, crc32(md5(seq)) as draw from seq_0_to_799999) as drawn;

analyze table region, nation, supplier, part, partsupp;
