"""Epochs of a `tf.data` pipeline over an ElasticSampler. Each weight counts one sample's uses."""

import hvdrun.tensorflow as hvd
import tensorflow as tf

from tests.elastic.programs import script

SAMPLES, BATCH = 44, 2
# Enough for drift checks in which the new worker's count of steps is not the survivor's.
STEPS_AFTER_THE_JOIN = 40


@tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None], tf.int32)])
def step(indices):
    with hvd.DistributedGradientTape(tf.GradientTape(), op=hvd.Sum) as tape:
        total = tf.reduce_sum(tf.gather(uses, indices))
    uses.scatter_add(tape.gradient(total, uses))


@hvd.elastic.run
def train(state):
    while 1 not in state.sizes or state.sizes[-STEPS_AFTER_THE_JOIN:] != [2] * STEPS_AFTER_THE_JOIN:
        sampler.set_epoch(state.epoch)
        batches = tf.data.Dataset.from_tensor_slices(list(sampler)).batch(BATCH).prefetch(4)
        for index, batch in enumerate(batches):
            script.before_step(len(state.sizes), hvd.size())
            step(batch)
            sampler.record_batch(index, BATCH)
            state.sizes.append(hvd.size())
            if len(state.sizes) % 3 == 0:
                state.commit()
        state.epoch += 1
        assert uses.numpy().tolist() == [state.epoch] * SAMPLES, uses


script.before_init()
hvd.init()
sampler = hvd.elastic.ElasticSampler(range(SAMPLES))
uses = tf.Variable(tf.zeros(SAMPLES))
state = hvd.elastic.TensorFlowState([uses], sampler=sampler, epoch=0, sizes=[])
train(state)
assert state.sizes[:4] == [2, 2, 2, 1] and state.epoch > 3
print("right")
