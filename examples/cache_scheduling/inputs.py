"""The inputs of the programs that record.py records. Each is a pure function of its arguments."""

import numpy as np

_AMINO_ACIDS = np.array(list("ACDEFGHIKLMNPQRSTVWY"))

PERL_SCRIPT = r"""
my (%count, %initials);
while (my $line = <>) {
    chomp $line;
    $line =~ s/\b(\w)(\w*)ing\b/\u$1$2ed/g;
    my @words = split ' ', $line;
    $count{lc $_}++ for @words;
    $initials{join '', map { substr $_, 0, 1 } @words[0, 1]} += length $line;
    printf "%-20s %d\n", (sort @words)[0], scalar grep { /[aeiou]{2}/ } @words;
}
"""

SCENE = """
#version 3.7;
global_settings { assumed_gamma 1 max_trace_level 6 }
camera { location <0, 5, -11> look_at <0, 0.5, 0> }
light_source { <8, 12, -9> rgb 1 area_light x, z, 3, 3 }
plane { y, 0 pigment { marble turbulence 0.8 } normal { bumps 0.3 } finish { reflection 0.2 } }
#for (I, -4, 4) #for (J, -4, 4)
  #if (mod(I + J, 2)) sphere { <I, 0.4, J>, 0.4 pigment { rgbf <0.8, 0.9, 1, 0.7> } interior { ior 1.5 } }
  #else torus { 0.3, 0.1 rotate <30 * I, 20 * J, 0> translate <I, 0.4, J> pigment { granite } finish { phong 1 } }
  #end
#end #end
"""


def text(size: int) -> str:
    """Return about so many bytes in lines of twelve words, from a vocabulary of 20,000 that follows Zipf's law."""
    rng = np.random.default_rng(1)
    syllables = [first + vowel + last for first in "bcdfghlmnprstw" for vowel in "aeiou" for last in ("", "n", "ng")]
    words = np.array(["".join(rng.choice(syllables, rng.integers(1, 5))) for _ in range(20_000)])
    weights = 1 / np.arange(1, len(words) + 1)
    lines = rng.choice(words, (size // 96, 12), p=weights / weights.sum())
    return "".join(" ".join(line) + "\n" for line in lines)


def proteins(count: int, length: int = 300) -> str:
    """Return FASTA of one family, in which each sequence has half of a common ancestor's residues."""
    rng = np.random.default_rng(2)
    ancestor = rng.choice(_AMINO_ACIDS, length)
    family = np.where(rng.random((count, length)) < 0.5, ancestor, rng.choice(_AMINO_ACIDS, (count, length)))
    return "".join(f">p{number}\n{''.join(each)}\n" for number, each in enumerate(family))


def network(nodes: int) -> str:
    """Return a minimum-cost flow problem in DIMACS format, with eight arcs a node and sqrt(nodes) sources and sinks."""
    rng, ends = np.random.default_rng(3), int(nodes**0.5)
    lines = [f"p min {nodes} {8 * nodes}"]
    lines += [f"n {node} {1000 if node <= ends else -1000}" for node in range(1, 2 * ends + 1)]
    ring = rng.permutation(nodes) + 1  # of costly, wide arcs, so that a flow exists
    lines += [f"a {tail} {head} 0 {1000 * ends} 10000" for tail, head in zip(ring, np.roll(ring, 1), strict=True)]
    arcs = rng.integers(1, [nodes + 1, nodes + 1, 1001, 10_001], (7 * nodes, 4))
    lines += [f"a {tail} {head} 0 {capacity} {cost}" for tail, head, capacity, cost in arcs]
    return "\n".join(lines) + "\n"


def hpcc(order: int) -> str:
    """Return hpccinf.txt for one process. Every kernel takes its size from the memory of HPL's matrix."""
    values = ["HPL.out", 8, 1, order, 1, 80, 0, 1, 1, 1, 16.0, 1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0, 0, 1, 8]
    return "".join(f"{value}\n" for value in ["HPC Challenge", "One process", *values, "#", 0, 1, 0, 1])
