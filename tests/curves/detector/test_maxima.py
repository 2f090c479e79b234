import numpy as np
from scipy import signal

from carrylens.curves.detector.maxima import local_maxima, valleys_beside


def test_maxima_and_valleys_are_scipys():
    rng, found = np.random.default_rng(0), 0
    for _ in range(300):
        values = rng.integers(4, size=rng.integers(1, 30)).astype(float)  # with many flat tops
        tops = signal.find_peaks(values)[0]
        assert local_maxima(values).tolist() == tops.tolist()
        _, lefts, rights = signal.peak_prominences(values, tops)
        assert [valleys_beside(values, top) for top in tops] == list(
            zip(lefts, rights, strict=True)
        )
        found += len(tops)
    assert found > 500
