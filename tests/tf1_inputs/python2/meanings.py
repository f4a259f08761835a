# -*- coding: utf-8 -*-
"""Prints what Python 2 computed otherwise. meanings.txt is its output on Python 2.7.18."""
import collections
import copy
import cPickle
import csv
import gzip
import io
import json
import os
import random
import re
import shutil
import StringIO
import struct
import sys
import tempfile
import zipfile
import zlib


def digest(items):
    return zlib.crc32(u"|".join(unicode(str(item), "utf-8") for item in items).encode("utf-8")) & 0xffffffff


print "-- strings and files"
folder = tempfile.mkdtemp()
path = os.path.join(folder, "café.txt")
with open(path, "wb") as f:
    f.write("the café\rsat\n")
    f.write(u"naïve\n".encode("utf-8"))
    print >>f, "last", 0.1 * 3
ids = {"the": 1, "café": 2, "sat": 3}
for mode in "r", "rb":
    text = open(path, mode).read()
    print len(text), len(set(text)), [ids.get(w, 0) for w in text.split()], len(text.decode("utf-8")), text[4:7] + "!"
    print [len(line) for line in open(path, mode)], [n for n, line in enumerate(open(path, mode)) if "caf" in line]
    print " ".join(sorted(text.upper().split())), "%s/%d" % (text[:3], 2), "{}".format(text[4:9]), ord(text[7])
    print re.sub(r"\W+", "_", text), re.compile("[a-z]+").findall(text)[1], text[0] in "stu", isinstance(text, str), isinstance(text, unicode)
print len(open(path, "U").readlines()), len("é"), len(u"é"), len("\xff\x00"), "\xc3\xa9" == "é", len("\u00e9"), len(ur"\u00e9\d")
print len(re.findall(r"\w", u"é")), len(re.findall(r"\w", u"é", re.U)), re.split(", *", "é, b")[0]
print "abc".encode("hex"), "YWJj".decode("base64"), "a\\tb".decode("string_escape"), u"é".encode("latin-1") == chr(233)
print struct.unpack(">I", open(path, "rb").read(4))[0], struct.pack("<h", 300)[0] == ",", unichr(233).encode("utf-8")
with gzip.open(path + ".gz", "wb") as f:
    f.write(u"the sat\n".encode("utf-8"))
print [ids[word] for line in gzip.open(path + ".gz") for word in line.split()]
held = io.BytesIO()
with zipfile.ZipFile(held, "w") as archive:
    archive.writestr("words", "sat the")
print [ids[word] for word in zipfile.ZipFile(held).read("words").split()]
json.dump({"café": ["é"]}, open(path, "wb"))
print json.load(open(path)) == {u"café": [u"é"]}
csv.writer(open(path, "wb")).writerows([["café", 1], ["the", 2]])
print [ids[row[0]] for row in csv.reader(open(path, "rb"))]
cPickle.dump(ids, open(path, "w"))
print cPickle.load(open(path)) == ids, cPickle.loads("(dp0\nS'caf\\xc3\\xa9'\np1\nI7\ns.")["café"]
memory = StringIO.StringIO()
memory.write("é\nb")
print len(memory.getvalue()), list(StringIO.StringIO("a\nb"))
shutil.rmtree(folder)

print "-- order"
random.seed(5)
words = ["".join(random.choice("abcdefgh") for _ in range(random.randint(1, 4))) for _ in xrange(3000)]
for count in 3, 6, 30, 3000:
    some, others = words[:count], words[count // 2:][:count]
    counts = collections.Counter(some)
    print digest(set(some)), digest(counts), digest(w for w, _ in counts.most_common()), digest(dict(zip(some, some)).values()),
    print digest(set(some) | set(others)), digest(set(some) & set(others)), digest(set(some) - set(others)), digest(set(counts)),
    print digest(sorted(counts, key=counts.get)), max(counts, key=counts.get), digest({(w, len(w)): 0 for w in some}.keys())
grown = set()
for word in words[:200]:
    grown.add(word)
grown.discard(words[0])
print digest(grown), digest(grown.copy()), digest({w for w in words}), digest(set(range(0, 9000, 7))), digest(set([0.5, -1, 2.0, 1e-3]))
print list({"learning_rate": 1, "batch": 2, "depth": 3, "width": 4, "seed": 5, "decay": 6, "momentum": 7}), list({"b": 1, "a": 2, "z": 3})
groups = collections.defaultdict(set)
for word in words[:60]:
    groups[len(word)].add(word)
print [digest(group) for group in groups.itervalues()], list(collections.OrderedDict([("b", 1), ("a", 2)])), hash("word")
print "".join(set("hello wörld")).encode("hex"), list(enumerate({"x": 1, "y": 2}))

print "-- random"
for seed in 1, "text", 2.5:
    own = random.Random(seed)
    random.seed(seed)
    for source in own, random:
        rows = range(9)
        source.shuffle(rows)
        print rows, source.sample(xrange(1000), 7), source.sample(rows, 3), source.randrange(3, 30, 4), source.choice("abc"), source.random()
print random.sample(set("abcdef"), 2), random.randint(0, sys.maxint), round(random.gauss(0, 1), 6)

print "-- statements"
print str(0.1 * 3), "%s %r" % (1 / 3.0, 0.1 * 3), "{} {:>16} {:.3f}".format(1e11, 1 / 3.0, 0.5), 1e12, 1e-5, "%(a)s" % {"a": 0.1 * 3}


def configured(rate):
    exec "rate = rate * 2"
    for n in range(2):
        exec "layer%d = n + rate" % n
    return rate, layer0, eval("layer1")


def pairs(items):
    items = iter(items)
    while True:
        yield items.next(), next(items)


class Key(object):
    def __init__(self, number):
        self.number = number

    def __cmp__(self, other):
        return cmp(self.number, other.number)


best = None
print configured(3), list(pairs("abcde")), Key(1) == Key(1), Key(1) < Key(2), max(Key(3), Key(2)).number
print 0.5 > best, best < -1, max(best, 2), min([3, None]), sorted([2, None, 1])
squares = [n * n for n in range(3)]
n += 1
print n


random.seed(5)
counts, orders = collections.Counter("w%d" % random.randrange(90) for _ in range(200)), []
for word in counts.keys():
    if counts[word] < 4:
        del counts[word]
print list(counts)
for turn in range(600):
    word = "w%d" % random.randrange(300)
    if random.random() < 0.6:
        counts[word] = turn
    else:
        counts.pop(random.choice(counts.keys()), None)
    orders.append(" ".join(counts))
print hash(tuple(orders)), counts.popitem(), counts.popitem()
counts.clear()
counts["late"] = counts["early"] = counts["never"] = 1
print counts.keys()
