"""The standard library as Python 2 had it."""

from legacy_tf1.runtime.names.spelling import taken_from

_OWN, _FILES = ".python2.library", ".python2.files"

MODULES = {
    "__builtin__": "builtins",
    "ConfigParser": "configparser",
    "HTMLParser": "html.parser",
    "Queue": "queue",
    "SocketServer": "socketserver",
    "StringIO": "",
    "Tkinter": "tkinter",
    "cStringIO": "",
    "commands": "",
    "copy_reg": "copyreg",
    "httplib": "http.client",
    "thread": "_thread",
    "urllib": "urllib urllib.request urllib.parse",
    "urllib2": "urllib.request urllib.error",
    "urlparse": "urllib.parse",
}
ALIASES = {"cPickle": "pickle"}
NAMES = {
    **taken_from(_FILES, "pickle", "load loads dump"),
    **taken_from(_FILES, "csv", "reader DictReader"),
    **taken_from(_FILES, "json", "dump=json_dump dumps=json_dumps"),
    **taken_from(
        ".python2.sampling:shared", "random", "seed shuffle choice sample randint randrange"
    ),
    "random.Random": ".python2.sampling:Random",
    **taken_from(_OWN, "math", "floor ceil"),
    **taken_from(_FILES, "StringIO", "StringIO"),
    **taken_from(_FILES, "cStringIO", "StringIO"),
    **taken_from(_OWN, "sys", "setdefaultencoding"),
    **taken_from("sys", "sys", "maxint=maxsize"),
    **taken_from("subprocess", "commands", "getoutput getstatusoutput"),
    **taken_from("builtins", "itertools", "izip=zip imap=map ifilter=filter"),
    **taken_from("itertools", "itertools", "izip_longest=zip_longest ifilterfalse=filterfalse"),
    **taken_from(
        "string",
        "string",
        "letters=ascii_letters lowercase=ascii_lowercase uppercase=ascii_uppercase",
    ),
    **taken_from("builtins:str", "string", "lower upper strip split replace maketrans zfill"),
    **taken_from("configparser", "ConfigParser", "SafeConfigParser=ConfigParser"),
    "operator.div": ".python2.semantics:divide",
}
