#!/bin/sh -e
# Serve one static page to three clients at once, with a connection for each request.
ifconfig lo mtu 1500
chmod 755 .
echo 'text/html html' >mime.types
for module in mpm_worker authz_core mime dir; do
    echo "LoadModule ${module}_module /usr/lib/apache2/modules/mod_$module.so"
done >httpd.conf
cat >>httpd.conf <<END
ServerName guest
Listen 127.0.0.1:80
User nobody
Group nogroup
DocumentRoot $PWD
<Directory />
    AllowOverride None
</Directory>
TypesConfig mime.types
PidFile pid
ErrorLog error.log
CustomLog access.log "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""
END
apache2 -d "$PWD" -f httpd.conf

until ab -q -c 3 -n 600 http://127.0.0.1/ >warm 2>&1; do sleep 0.1; done
grep -q 'Failed requests: *0' warm
if grep Non-2xx warm; then exit 1; fi
jitterlab-mark begin
ab -q -c 3 -n 100000 http://127.0.0.1/ >/dev/null
