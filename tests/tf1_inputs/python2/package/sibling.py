from __future__ import division


def exact(number):
    return number / 2
