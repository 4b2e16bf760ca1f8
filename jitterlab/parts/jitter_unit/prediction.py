"""The error of Equation 1 for one thread, from subframe to subframe (Chandran et al., 2014, 4.1.6)."""


class Prediction:
    """Expects each subframe of a thread to take as long as its last. Times are nanoseconds at nominal frequency.

    A time can be predicted only for known work, so these subframes have one number of instructions: as many as took
    the nominal length at first. Their errors then sum to the last one's time less the first one's. Those of equal spans
    of time would sum to ever less in any program whose CPI varies.
    """

    __slots__ = ("_counted", "_expected", "_instructions", "_size", "_stall", "_subframe", "_time")

    def __init__(self, subframe: int) -> None:
        self._subframe, self._size, self._expected = subframe, 0.0, 0
        self._instructions = self._time = self._stall = self._counted = 0.0

    def advance(self, instructions: float, time: float, stall: float, counted: float) -> int:
        """Take what the counters have gained, and return the measured less the predicted time of the subframes ended.

        `stall` is the part of the `time` that was for memory, and `counted` what the unit has taken for jitter in that.
        """
        error, left = 0, 1.0
        while True:
            due = self._size - self._instructions if self._size else self._subframe - self._time
            gained = instructions if self._size else time
            ends = gained > 0 and due <= left * gained
            share = due / gained if ends else left
            self._instructions += share * instructions
            self._time += share * time
            self._stall += share * stall
            self._counted += share * counted
            if not ends:
                return error
            took = round(self._time - min(self._counted, self._stall))
            if self._size:
                error += took - self._expected
            self._size, self._expected, left = self._size or self._instructions, took, left - share
            self._instructions = self._time = self._stall = self._counted = 0.0
