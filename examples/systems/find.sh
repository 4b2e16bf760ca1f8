#!/bin/sh -e
# Search the whole disk for one name. No folder is in memory yet.
jitterlab-mark begin
find / -xdev -name needle
