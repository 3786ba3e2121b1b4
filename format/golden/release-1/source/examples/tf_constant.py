"""Save one constant tf.SparseTensor, and reload it eagerly and in a tf.compat.v1 Session."""

import argparse

import numpy as np
import tensorflow as tf

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--entries", type=int, default=5_000_000)
entries = parser.parse_args().entries

shape = (10_000, 300, 400)
places = np.unique(np.random.default_rng(0).integers(np.prod(shape), size=entries))
indices = np.column_stack(np.unravel_index(places, shape))
constant = tf.SparseTensor(indices, (places % 7).astype(np.float64), shape)
spmap.save("constant.spmap", constant)

eager = spmap.load("constant.spmap", to="tensorflow")
print("eager:", eager.shape, float(tf.reduce_sum(eager.values)))

with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
    symbolic = spmap.load("constant.spmap", to="tensorflow")
    print("session:", symbolic.shape, session.run(tf.reduce_sum(symbolic.values)))
    fetched = session.run(symbolic)
print("bytes in the GraphDef:", graph.as_graph_def().ByteSize())
