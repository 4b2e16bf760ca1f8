/* Events and names go into the pool at once, so that a guest can be ended at any moment. */
#include "events.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../qemu/transport.h"

#define LONGEST_NAME 8192

struct tallies *tallies;

void open_tallies(uint64_t frames)
{
    struct buffer *buffer = take_buffer(TALLIES, 0); /* the first, and never sealed */
    tallies = content_of(buffer);
    buffer->filled = sizeof *tallies + frames;
}

static void append(struct buffer **buffer, enum buffer_content content, const void *bytes, size_t size)
{
    if (!*buffer || (*buffer)->filled + size > BUFFER_BYTES)
        seal_buffer(*buffer), *buffer = take_buffer(content, 0);
    if (*buffer) {
        memcpy((char *)content_of(*buffer) + (*buffer)->filled, bytes, size);
        STORE((*buffer)->filled, (*buffer)->filled + size);
    }
}

void add_event(struct event event)
{
    static struct buffer *events;
    append(&events, CALLS, &event, sizeof event);
}

void add_name(const char *what, int64_t number, const char *format, ...)
{
    static struct buffer *names;
    char text[LONGEST_NAME];
    int length = sprintf(text, "%s %ld ", what, number);
    va_list rest;
    va_start(rest, format);
    vsnprintf(text + length, sizeof text - length, format, rest);
    va_end(rest);
    append(&names, NAMES, text, strlen(text) + 1);
}
