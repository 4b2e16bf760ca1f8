# Start MariaDB, with its built-in settings, on the folder that record.py has filled.
mariadbd --no-defaults --user=root --datadir="$PWD/data" --socket=/run/socket --skip-networking --log-error=errors &
until [ -S /run/socket ]; do kill -0 $!; sleep 0.1; done
sql="mariadb --no-defaults --socket=/run/socket --user=root test"
$sql -e 'select 1' >/dev/null
