"""The result of inspecting a program's instructions."""

from jitterlab.base.units import counted
from jitterlab.recordings.recording import Recording


def describe_recording(recording: Recording) -> str:
    """Say in a sentence what was recorded."""
    assert recording.instructions is not None and recording.sync is not None
    instructions, threads = sum(recording.instructions.by_thread.values()), recording.sync["thread"].nunique()
    text = f"{recording.details.get('program') or 'The program'} ran {counted(instructions, 'instruction')}"
    ending = " It was ended at the limit." * bool(recording.details.get("reached_limit"))
    return f"{text} in {counted(threads, 'thread')}.{ending}"
