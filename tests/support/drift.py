"""Lets a case of a suite see what the drift check says when the job ends."""

import hvdrun.numpy as hvd


def error_at_the_end():
    """Shuts down and joins again. Returns, on every rank, the text that one raised, or None."""
    text = None
    try:
        hvd.shutdown()
    except hvd.ReplicaDriftError as error:
        text = str(error)
    hvd.init()
    texts = [each for each in hvd.allgather_object(text) if each]
    assert len(texts) <= 1, texts
    return texts[0] if texts else None
