from absa_kernels.ops.attention.op import attention_op
from absa_kernels.ops.highway.op import gate_op
from absa_kernels.ops.linear.op import dense_op
from absa_kernels.ops.penalty.op import penalty_op
from absa_kernels.ops.recurrent.op import lstm_op


def forget_plans():
    for op in attention_op, dense_op, gate_op, lstm_op, penalty_op:
        op._plans.clear()
