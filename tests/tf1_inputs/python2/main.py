# -*- coding: utf-8 -*-
"""Prints what differs between Python 2 and 3. printed.txt is its output on Python 2.7.18."""
import cPickle as pickle
import itertools
import math
import Queue
import string
import StringIO
import sys
from urlparse import urlparse

from package import inner

print 7 / 2, -7 / 2, 7 / 2.0, 1 / 3.0, 10L / 4, 0755, inner.halved(7), inner.exact(7)
counts = {'a': [7]}
counts['a'][0] /= 2
print counts, counts.keys() + counts.values(), counts.has_key('a'), list(counts.iteritems())
print round(2.5), round(-0.5), round(2.675, 2), math.floor(2.5), math.ceil(2.5) / 2
print range(3) + [3], map(abs, [-1, 2])[0], map(None, [1, 2], [3]), zip('ab', 'cd')[1]
print filter(str.isalpha, 'a1b'), filter(None, (0, 1)), reduce(max, xrange(4)), cmp(1, 2)
print sorted([1, 3, 2], lambda a, b: b - a), 1 <> 2, `3`, isinstance('a', basestring)
print 'same',
print 'line'
print >>sys.stdout, string.lowercase[:3], sys.maxint > 2 ** 31, list(itertools.izip([1], [2]))
print pickle.loads(pickle.dumps([1, 'a'])), Queue.Queue().empty(), urlparse('a://b/c').path
text = StringIO.StringIO()
text.write('written')
print text.getvalue()


class Counter:
    value = 0

    def __iter__(self):
        return self

    def next(self):
        self.value += 1
        if self.value > 2:
            raise StopIteration
        return self.value

    def __nonzero__(self):
        return False

    def __div__(self, other):
        return 'divided'


def pair((a, b), async=1):
	if a:
	    return a + b + async


print list(Counter()), bool(Counter()), Counter() / 2, iter([4]).next(), pair((1, 2))
try:
    raise ValueError, 'wrong'
except ValueError, error:
    print error.message
exec 'print 9 / 2'
print [i for i in range(3)], i
