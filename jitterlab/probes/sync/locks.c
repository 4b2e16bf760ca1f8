/* Read-write locks, spin locks and C11's calls, which the C library does not pass through the pthread calls that
 * preload.c sees. Included by it. */

int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    LOGGED(READ_LOCK, lock, 0, rwlock_rdlock, lock);
}

int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock)
{
    LOGGED(READ_LOCK, lock, 0, rwlock_tryrdlock, lock);
}

int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, deadline until)
{
    LOGGED(READ_LOCK, lock, 0, rwlock_timedrdlock, lock, until);
}

int pthread_rwlock_clockrdlock(pthread_rwlock_t *lock, clockid_t clock, deadline until)
{
    LOGGED(READ_LOCK, lock, 0, rwlock_clockrdlock, lock, clock, until);
}

int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    LOGGED(LOCK, lock, 0, rwlock_wrlock, lock);
}

int pthread_rwlock_trywrlock(pthread_rwlock_t *lock)
{
    LOGGED(TRYLOCK, lock, 0, rwlock_trywrlock, lock);
}

int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, deadline until)
{
    LOGGED(TIMEDLOCK, lock, 0, rwlock_timedwrlock, lock, until);
}

int pthread_rwlock_clockwrlock(pthread_rwlock_t *lock, clockid_t clock, deadline until)
{
    LOGGED(TIMEDLOCK, lock, 0, rwlock_clockwrlock, lock, clock, until);
}

int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    LOGGED(UNLOCK, lock, 0, rwlock_unlock, lock);
}

int pthread_spin_lock(pthread_spinlock_t *lock)
{
    LOGGED(LOCK, lock, 0, spin_lock, lock);
}

int pthread_spin_trylock(pthread_spinlock_t *lock)
{
    LOGGED(TRYLOCK, lock, 0, spin_trylock, lock);
}

int pthread_spin_unlock(pthread_spinlock_t *lock)
{
    LOGGED(UNLOCK, lock, 0, spin_unlock, lock);
}

/* As in <threads.h>, which an older C library lacks. */
enum { C11_SUCCESS, C11_BUSY, C11_ERROR, C11_NO_MEMORY, C11_TIMED_OUT };

#define C11(call, object, other, name, ...)                                                                            \
    RESOLVE(name);                                                                                                     \
    struct row *volatile row = enter(call, (uintptr_t)(object), (uintptr_t)(other));                                   \
    int result;                                                                                                        \
    if (row && call == JOIN)                                                                                           \
        me.busy = IN_LIBRARY;                                                                                          \
    BEGIN_WAIT(row);                                                                                                   \
    result = real.name(__VA_ARGS__);                                                                                   \
    END_WAIT();                                                                                                        \
    leave(row, !result ? 0 : result == C11_BUSY ? EBUSY : result == C11_TIMED_OUT ? ETIMEDOUT : EINVAL);               \
    return result

int mtx_lock(void *mutex)
{
    C11(LOCK, mutex, CALL_SITE, mtx_lock, mutex);
}

int mtx_trylock(void *mutex)
{
    C11(TRYLOCK, mutex, 0, mtx_trylock, mutex);
}

int mtx_timedlock(void *mutex, deadline until)
{
    C11(TIMEDLOCK, mutex, 0, mtx_timedlock, mutex, until);
}

int mtx_unlock(void *mutex)
{
    C11(UNLOCK, mutex, 0, mtx_unlock, mutex);
}

int cnd_signal(void *condition)
{
    C11(SIGNAL, condition, 0, cnd_signal, condition);
}

int cnd_broadcast(void *condition)
{
    C11(BROADCAST, condition, 0, cnd_broadcast, condition);
}

int cnd_wait(void *condition, void *mutex)
{
    C11(WAIT, condition, mutex, cnd_wait, condition, mutex);
}

int cnd_timedwait(void *condition, void *mutex, deadline until)
{
    C11(TIMEDWAIT, condition, mutex, cnd_timedwait, condition, mutex, until);
}

int thrd_join(pthread_t thread, int *value)
{
    C11(JOIN, thread, 0, thrd_join, thread, value);
}
