/* What is known of each handle. A handle may have several entries: MPIs give one to all sends that end at once. */

enum kind { SITE, COMMUNICATOR, REQUEST, MESSAGE };

/* A message or a collective, of which a call has any number. */
struct operation {
    int op, comm, peer, tag;
    int64_t bytes;
};

struct entry {
    struct entry *next;
    enum kind kind;
    uintptr_t handle;
    const void *holder; /* a request's variable, or a site's function */
    int number;         /* of a site or a communicator */
    bool is_receive, persistent, active, cancelled;
    int64_t first;      /* a request's operations are numbered from here */
    int count;
    struct operation *operations; /* of a persistent request or a probed message */
};

enum { BUCKET_BITS = 14, LONGEST_SEARCH = 64 };
static struct bucket {
    struct entry *oldest, *newest;
} buckets[1 << BUCKET_BITS];

static struct bucket *bucket_of(uintptr_t handle)
{
    return &buckets[(uint64_t)handle * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS)];
}

static struct entry *remember(struct entry known)
{
    static struct entry discarded;
    struct bucket *bucket = bucket_of(known.handle);
    struct entry *entry = needed(malloc(sizeof *entry));
    if (!entry)
        return discarded = known, &discarded;
    *entry = known;
    *(bucket->oldest ? &bucket->newest->next : &bucket->oldest) = entry;
    return bucket->newest = entry;
}

/* The oldest entry with this holder, or else the oldest. */
static struct entry *look_up(enum kind kind, uintptr_t handle, const void *holder)
{
    struct entry *oldest = NULL;
    int seen = 0;
    for (struct entry *entry = bucket_of(handle)->oldest; entry && seen < LONGEST_SEARCH; entry = entry->next)
        if (entry->kind == kind && entry->handle == handle) {
            if (entry->holder == holder)
                return entry;
            oldest = oldest ?: entry, seen++;
        }
    return oldest;
}

static void forget(struct entry *entry)
{
    if (!entry)
        return;
    struct bucket *bucket = bucket_of(entry->handle);
    struct entry *before = NULL;
    for (struct entry *each = bucket->oldest; each != entry; each = each->next)
        before = each;
    *(before ? &before->next : &bucket->oldest) = entry->next;
    if (bucket->newest == entry)
        bucket->newest = before;
    free(entry->operations);
    free(entry);
}
