import unittest

from faults.checks import Call, Hold, Violation, check_counter, check_ledger, check_lock


class EachAnomalyIsFound(unittest.TestCase):
    def test_counter(self):
        sound = [Call(0, 3, True, 2), Call(1, 2, True, 1), Call(4, 5, True, None), Call(6, 7, False, 3)]
        check_counter(sound)
        for stale_doubled_or_lost in [Call(8, 9, False, 2), Call(8, 9, True, 5), Call(0, 9, True, 2)]:
            self.assertRaises(Violation, check_counter, [*sound, stale_doubled_or_lost])

    def test_lock(self):
        check_lock([Hold(2, 3, 5), Hold(0, 1, 1)])
        self.assertRaises(Violation, check_lock, [Hold(0, 2, 1), Hold(1, 3, 2)])
        self.assertRaises(Violation, check_lock, [Hold(0, 1, 1), Hold(2, 3, 1)])

    def test_ledger(self):
        acknowledged, stored = [1, 2, 4, 5], {1, 2, 3, 4, 5}
        check_ledger(acknowledged, stored, [[1, 2, 3, 4], [5], []])
        self.assertRaises(Violation, check_ledger, acknowledged, {1, 2, 5}, [])
        for heard in [[1, 4], [2, 1], [3, 3], [5, 6]]:
            self.assertRaises(Violation, check_ledger, acknowledged, stored, [heard])
