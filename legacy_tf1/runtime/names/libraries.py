"""Names that NumPy, SciPy, Pillow and others have removed."""

from legacy_tf1.runtime.names.spelling import taken_from

_ARRAYS, _IMAGES = ".removed.arrays", ".removed.images"

ON_FIRST_USE = {"matplotlib": ".removed.plots:accept_listed_preambles"}
MODULES = {
    "scipy.misc": "",
    "scipy.sparse.linalg.eigen": "scipy.sparse.linalg",
    "scipy.sparse.linalg.eigen.arpack": "scipy.sparse.linalg",
    "sklearn.cross_validation": "",
    "distutils": "",
    "distutils.version": ".removed.versions",
}
ALIASES = {"scipy.sparse.linalg.eigen.arpack.arpack": "scipy.sparse.linalg.eigen.arpack"}
NAMES = {
    **taken_from("builtins", "numpy", "float int bool object complex str long=int unicode=str"),
    **taken_from(
        "numpy",
        "numpy",
        """NaN=nan NAN=nan Inf=inf infty=inf Infinity=inf PINF=inf float_=float64 string_=bytes_
        unicode_=str_ complex_=complex128 bool8=bool_ mat=asmatrix product=prod cumproduct=cumprod
        round_=round alltrue=all sometrue=any row_stack=vstack""",
    ),
    **taken_from(_ARRAYS, "numpy", "NINF array asarray asfarray asscalar fromstring in1d reshape"),
    **taken_from(_ARRAYS, "numpy", "asanyarray save savez savez_compressed"),
    "numpy.math": "math",
    "numpy.lib.pad": "numpy:pad",
    **taken_from(
        _IMAGES, "scipy.misc", "imread imsave imresize imrotate toimage fromimage bytescale"
    ),
    **taken_from("scipy.special", "scipy.misc", "logsumexp comb factorial"),
    "scipy.ndimage.imread": f"{_IMAGES}:imread",
    "PIL.Image.ANTIALIAS": "PIL.Image:LANCZOS",
    "PIL.Image.LINEAR": "PIL.Image:BILINEAR",
    "PIL.Image.CUBIC": "PIL.Image:BICUBIC",
    "matplotlib.cm.get_cmap": "matplotlib.pyplot:get_cmap",
    **taken_from("sklearn.model_selection", "sklearn.cross_validation", "train_test_split"),
    **taken_from(
        "collections.abc",
        "collections",
        """Iterable Iterator Mapping MutableMapping Sequence MutableSequence Set Callable Sized
        Hashable""",
    ),
    "time.clock": "time:process_time",
    "fractions.gcd": "math:gcd",
    **taken_from(".removed.standard", "random", "sample"),
    **taken_from(".removed.standard", "inspect", "getargspec"),
    **taken_from(".removed.standard", "importlib", "import_module"),
    **taken_from(".removed.standard", "distutils.util", "strtobool"),
    "distutils.spawn.find_executable": "shutil:which",
}
ADVICE = {
    "scipy.misc": "Use Pillow for images, and scipy.special for functions.",
    "sklearn.cross_validation": "Use sklearn.model_selection, whose splitters differ.",
    "distutils": "Use setuptools or shutil.",
}
