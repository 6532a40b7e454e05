# Written by scripts/write_stubs.py.
from typing import Any

from tiercel._untyped import ALT as ALT
from tiercel._untyped import BACKSPACE as BACKSPACE
from tiercel._untyped import CAPSLOCK as CAPSLOCK
from tiercel._untyped import CTRL as CTRL
from tiercel._untyped import DOWN as DOWN
from tiercel._untyped import ESCAPE as ESCAPE
from tiercel._untyped import LEFT as LEFT
from tiercel._untyped import LMB as LMB
from tiercel._untyped import MMB as MMB
from tiercel._untyped import MOTION as MOTION
from tiercel._untyped import PRESS as PRESS
from tiercel._untyped import RELEASE as RELEASE
from tiercel._untyped import RETURN as RETURN
from tiercel._untyped import RIGHT as RIGHT
from tiercel._untyped import RMB as RMB
from tiercel._untyped import SHIFT as SHIFT
from tiercel._untyped import SPACE as SPACE
from tiercel._untyped import TAB as TAB
from tiercel._untyped import UP as UP
from tiercel._untyped import make_camera as make_camera
from tiercel.ui.camera import Camera as Camera
from tiercel.ui.camera import ProjectionMode as ProjectionMode
from tiercel.ui.canvas import Canvas as Canvas
from tiercel.ui.events import Event as Event
from tiercel.ui.gpu import check_ggui_availability as check_ggui_availability
from tiercel.ui.gui import GUI as GUI
from tiercel.ui.imgui import Gui as Gui
from tiercel.ui.pixels import hex_to_rgb as hex_to_rgb
from tiercel.ui.pixels import rgb_to_hex as rgb_to_hex
from tiercel.ui.scene import Scene as Scene
from tiercel.ui.window import Window as Window

def __getattr__(name: str) -> Any: ...
