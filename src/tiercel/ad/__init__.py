"""`ti.ad`: automatic differentiation."""

from tiercel.ad.clearing import clear_all_gradients
from tiercel.ad.custom import grad_for, grad_replaced, no_grad
from tiercel.ad.forward_mode import FwdMode
from tiercel.ad.hessian import hessian_vector_product
from tiercel.ad.tape import Tape

__all__ = ["FwdMode", "Tape", "clear_all_gradients", "grad_for", "grad_replaced", "hessian_vector_product", "no_grad"]
