from absa_kernels.attention.op import attention_op
from absa_kernels.dense.op import dense_op
from absa_kernels.gate.op import gate_op
from absa_kernels.lstm.op import lstm_op
from absa_kernels.penalty.op import penalty_op


def forget_plans():
    for op in attention_op, dense_op, gate_op, lstm_op, penalty_op:
        op._plans.clear()
