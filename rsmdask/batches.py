"""Long runs of samples, cut into batches."""


def batches(count: int, length: int) -> list[slice]:
    """Slices that cover ``count`` items in turn, ``length`` at a time.

    >>> ["abcde"[batch] for batch in batches(5, 2)]
    ['ab', 'cd', 'e']
    """
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]
