"""A slow and obvious hierarchy: lists of lines, recursion, and no directory, for it asks every cache."""

from collections import Counter
from dataclasses import dataclass, replace

from jitterlab.workloads.references import FETCH, READ, WRITE


@dataclass
class Line:
    number: int
    owner: int
    privileged: bool
    shared_page: bool
    shared: bool = False
    dirty: bool = False
    alien: bool = False


class Cache:
    def __init__(self, name, geometry, rules, cores):
        self.name, self.geometry, self.rules, self.cores = name, geometry, rules, cores
        self.sets = [[] for _ in range(geometry.sets)]  # the oldest line first
        self.partner, self.overflowed = None, set()

    def set_of(self, number):
        return self.sets[number % len(self.sets)]

    def find(self, number):
        return next((line for line in self.set_of(number) if line.number == number), None)

    def lines_in(self, address, size):
        first, last = address // self.geometry.line, (address + size - 1) // self.geometry.line
        return [line for line in map(self.find, range(first, last + 1)) if line]


class Twin:
    """At 1 GHz, so that a cycle is a nanosecond."""

    def __init__(self, config, cores):
        self.config, self.caches, self.stall = config, [], [0.0] * cores
        self.counts, self.events, self.evictions = Counter(), Counter(), Counter()
        for name, rules in config.caches.items():
            for first in range(0, cores, rules.sharers(cores)):
                group = range(first, first + rules.sharers(cores))
                self.caches.append(usual := Cache(name, rules, rules, group))
                if config.os_cache and name == config.last_private:
                    self.caches.append(kernels := Cache("os_cache", config.os_cache, rules, group))
                    usual.partner, kernels.partner = kernels, usual
        self.node = min(len(cache.cores) for cache in self.caches)
        self.coherent = [cache for cache in self.caches if len(cache.cores) < cores]
        self.block = max((cache.geometry.line for cache in self.coherent), default=0)

    def path(self, kind):
        names = self.config.path("instructions" if kind == FETCH else "data")
        return [cache for name in names for cache in self.caches if cache.name == name and self.core in cache.cores]

    def reference(self, core, owner, privileged, kind, address, size, shared_page=False):
        self.core, self.owner = core, owner
        for start, length in _pieces(address, size, self.path(kind)[0].geometry.line):
            self.waits, self.dirty_in, self.clean_elsewhere, self.extra = [0], None, False, 0
            template = Line(0, owner, privileged, shared_page)
            template.shared, dirty_copy = self.acquire(kind, start) if self.coherent else (False, None)
            self.access(self.path(kind), kind, start, length, template, True)
            if dirty_copy:
                common = [cache for cache in self.path(WRITE) if self.dirty_in.cores[0] in cache.cores]
                self.access(common, WRITE, start - start % self.block, self.block, dirty_copy, False)
            self.stall[core] += (max(self.waits) + self.extra) * (1 if kind == FETCH else 1 - self.config.overlap)

    def acquire(self, kind, address):
        """Return whether new lines are shared, and the dirty line that MESI must write back."""
        private = [each for cache in self.path(kind) for each in (cache, cache.partner) if each]
        own = [line for cache in private if len(cache.cores) == self.node for line in cache.lines_in(address, 1)]
        if own and not (kind == WRITE and own[0].shared):
            return own[0].shared, None
        copies = [
            (cache, line)
            for cache in self.coherent
            for line in cache.lines_in(address - address % self.block, self.block)
        ]
        others, dirty_copy = [(cache, line) for cache, line in copies if self.core not in cache.cores], None
        self.clean_elsewhere = bool(others)
        for cache, line in others:
            if line.dirty:
                self.dirty_in = cache
            if kind == WRITE:
                cache.set_of(line.number).remove(line)
            elif line.dirty and self.config.coherence == "mesi":
                line.dirty, dirty_copy = False, line
                self.counts[cache.name, "writebacks"] += 1
            line.shared = True
        if kind == WRITE and (own or others):
            self.waits.append(int(self.config.transfer))
            self.events["upgrades"] += bool(own)
            for _, line in copies:
                line.shared = False
        return bool(others) and kind != WRITE, dirty_copy and replace(dirty_copy)

    def access(self, path, kind, address, size, template, demand):
        wants_data = demand and kind != WRITE
        if not path or (wants_data and self.dirty_in and self.dirty_in.cores[0] in path[0].cores):
            from_a_cache = wants_data and self.clean_elsewhere
            self.events["transfers" if from_a_cache else "memory_writes" if kind == WRITE else "memory_reads"] += 1
            self.waits += [int(self.config.transfer if from_a_cache else self.config.latency)] * demand
            return
        cache = path[0]
        if cache.partner and template.privileged and not template.shared_page:
            cache = cache.partner
        for start, length in _pieces(address, size, cache.geometry.line):
            self.access_line(cache, path[1:], kind, start, length, template, demand)

    def access_line(self, cache, below, kind, address, size, template, demand):
        number, holder, latency = address // cache.geometry.line, cache, cache.geometry.latency
        if cache.partner and not cache.find(number):
            if cache.partner.find(number):
                holder, latency = cache.partner, latency + cache.partner.geometry.latency
            elif demand and number % len(cache.sets) in cache.overflowed:
                self.extra += cache.partner.geometry.latency
        line, victims = holder.find(number), []
        hit = line is not None
        self.counts[cache.name, "accesses"] += 1
        self.counts[cache.name, "misses"] += not hit
        self.counts[cache.name, "demands", self.owner] += demand
        self.counts[cache.name, "demand misses", self.owner] += demand and not hit
        if not hit and kind == WRITE and not cache.rules.allocate:
            self.access(below, WRITE, address, size, template, demand)
            return
        if not hit:
            line = replace(template, number=number, dirty=False, alien=False)
            victims = self.install(cache, line)
        elif cache.rules.replacement == "lru":
            holder.set_of(number).remove(line)
            holder.set_of(number).append(line)
        passes_on = kind == WRITE and (cache.rules.write == "through" or line.alien)
        line.dirty |= kind == WRITE and not passes_on
        if hit or (kind == WRITE and size == cache.geometry.line):
            self.waits += [latency] * demand
        else:
            start = number * cache.geometry.line
            self.access(below, FETCH if kind == FETCH else READ, start, cache.geometry.line, template, demand)
        if passes_on:
            self.access(below, WRITE, address, size, template, False)
        for home, victim in victims:
            if victim.dirty:
                self.counts[home.name, "writebacks"] += 1
                for_data = [each for each in self.path(WRITE) if each.rules.level > home.rules.level]
                self.access(for_data, WRITE, victim.number * home.geometry.line, home.geometry.line, victim, False)

    def install(self, cache, line):
        """Return the lines that make room, with their caches."""
        lends = cache.partner and not self.config.os_cache.naive
        victims = self.put(cache, line, lambda each: lends and each.alien)
        for _, victim in victims[: bool(lends)]:
            aliens = sum(each.alien for each in cache.partner.set_of(victim.number))
            if not victim.alien and aliens < cache.partner.geometry.ways // 2:
                victims += self.put(
                    cache.partner, replace(victim, alien=True, dirty=False), lambda each: not each.alien
                )
                cache.overflowed.add(victim.number % len(cache.sets))
                self.events["overflows"] += 1
        return victims

    def put(self, cache, line, goes_first):
        lines, victims = cache.set_of(line.number), []
        if len(lines) == cache.geometry.ways:
            victim = next(filter(goes_first, lines), lines[0])
            lines.remove(victim)
            victims.append((cache, victim))
            self.evictions[cache.name, self.owner, victim.owner] += 1
        lines.append(line)
        return victims

    def contents(self):
        return {
            (cache.name, cache.cores[0], line.number, line.owner, line.privileged, line.dirty, line.alien)
            for cache in self.caches
            for lines in cache.sets
            for line in lines
        }


def _pieces(address, size, line):
    while size:
        length = min(size, line - address % line)
        yield address, length
        address, size = address + length, size - length
