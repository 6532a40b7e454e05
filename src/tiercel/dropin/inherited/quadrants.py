from tiercel.dropin import stand_in

stand_in(__name__)
