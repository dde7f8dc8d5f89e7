"""One short file per network, and the registry that names the papers' systems.

An encoder and a head together are the network, `Classifier.module`. `Classifier.whole` adds any
blend, and `compose` in config.py puts together the parts that the settings ask for. A part says:

    its defaults                    in `Encoder`, or a head's `defaults`
    its head on a pretrained model  in `on_encoder` of its own class, which is not inherited
    its learning rate               in `Part.learning_rate`
    what no checkpoint needs        in `Part.unchanging`
    how it only predicts            in `Part.freeze`, with the layers of frozen.py
    that its batches may be padded  in `takes_padding` of a `WordModel`
"""
