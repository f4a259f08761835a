from pathlib import Path

from setuptools import find_packages, setup

PACKAGES = ("converters", "legacy_tf1", "lockstep_common", "tf2")

setup(
    name="tf-lockstep",
    version="0.2.0",
    description="Move TensorFlow 1 training programs to TensorFlow 2 and prove nothing changed.",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{name}*" for name in PACKAGES]),
    package_data={"": ["py.typed", "*.jinja", "templates/*.jinja", "*.json"]},
    install_requires=[
        "absl-py>=2.1,<3",
        "filelock>=3.16,<5",
        "fissix>=24.4,<25",
        "google-crc32c>=1.6,<2",
        "h5py>=3.11,<4",
        "jinja2>=3.1,<4",
        "keras>=3.7,<4",
        "matplotlib>=3.9,<4",
        "msgspec>=0.19,<1",
        "numpy>=1.26,<2.6",  # TensorFlow 2.22 admits 2.6, but cannot be imported with it.
        "pillow>=11.3,<14",
        "protobuf>=4.25",
        "rapidfuzz>=3.9,<5",
        "ruff>=0.6",
        "scikit-learn>=1.5,<2",
        "scipy>=1.11,<2",
        "tabulate>=0.9,<1",
        "tensorboard>=2.19,<2.23",
        "tensorflow>=2.19,<2.23",
        "tf-keras>=2.19,<2.23",
        "tf-slim>=1.1,<2",
        "tqdm>=4.66,<5",
    ],
    extras_require={
        "benchmark": ["torch>=2.4"],
        "estimator": ["tensorflow-estimator==2.15.0"],
        "dev": [
            "hypothesis>=6.100,<7",
            "import-linter>=2.18,<3",
            "mypy>=1.11",
            "pytest>=8,<10",
            "pytest-xdist>=3.8,<4",
            "tensorflow-estimator==2.15.0",
            "types-tabulate",
            "types-tqdm",
            "uv>=0.5",
        ],
    },
    entry_points={"console_scripts": ["lockstep = converters.cli:main"]},
)
