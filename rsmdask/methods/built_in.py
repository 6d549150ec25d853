"""The built-in methods by name. A new one is a file and a line here.

The commands' help lists them, so this module imports nothing.
"""

BUILT_IN = {
    "rsm": "rsm.method:RSM",
    "rsm-robust": "robust.method:RobustRSM",
    "rsm-lbp": "textures:SubspaceLBP",
    "rsm-bsif": "textures:SubspaceBSIF",
    "lbp": "textures:LBP",
    "bsif": "textures:BSIF",
    "pca": "holistic.vectors:PCA",
    "2dpca": "holistic.matrices:PCA2D",
    "lda": "holistic.vectors:LDA",
    "2dlda": "holistic.matrices:LDA2D",
    "2dlpp": "holistic.matrices:LPP2D",
    "lrc": "holistic.regression:LRC",
    "src": "holistic.regression:SRC",
    "palmcode": "codes.definitions:PalmCode",
    "compcode": "codes.definitions:CompetitiveCode",
    "ordinal": "codes.definitions:OrdinalCode",
    "fusioncode": "codes.definitions:FusionCode",
    "rloc": "codes.definitions:RLOC",
    "bocv": "codes.definitions:BOCV",
    "ebocv": "codes.definitions:EBOCV",
    "hoc": "codes.definitions:HOC",
    "doc": "codes.definitions:DOC",
}

# They read a file in place of images, so they run only with that file.
PRECOMPUTED = {
    "embeddings": "precomputed.methods:Embeddings",
    "scores": "precomputed.methods:Scores",
}
