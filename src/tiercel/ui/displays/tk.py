"""A window from Python's own Tk. It needs no GPU driver."""

from __future__ import annotations

import contextlib
import tkinter
from functools import partial
from typing import Any

from PIL import Image, ImageTk

from tiercel.ui import events
from tiercel.ui.displays.display import Display, NoDisplayError, Request, Rows

_BUTTONS = {1: events.LMB, 2: events.MMB, 3: events.RMB}
_X11_WHEEL = {4: (0, events.WHEEL_NOTCH), 5: (0, -events.WHEEL_NOTCH)}
_KEYS = {"Caps_Lock": events.CAPSLOCK, "KP_Enter": events.RETURN, "ISO_Left_Tab": events.TAB}


class TkDisplay(Display):
    def __init__(self, request: Request, inputs: events.Inputs) -> None:
        super().__init__(request, inputs)
        try:
            self._root = root = tkinter.Tk()
        except tkinter.TclError as error:
            raise NoDisplayError(str(error)) from None
        self._extent = request.size
        if request.fullscreen:
            self._extent = root.winfo_screenwidth(), root.winfo_screenheight()
            root.attributes("-fullscreen", True)
        else:
            root.resizable(False, False)
        root.title(request.title)
        self._photo = ImageTk.PhotoImage("RGB", self._extent, master=root)
        tkinter.Label(root, image=self._photo, borderwidth=0, padx=0, pady=0, background="black").pack()
        self._names: dict[int, str] = {}
        """What each key that is down was called then: Shift may be let go first."""
        self._is_mac = root.tk.call("tk", "windowingsystem") == "aqua"
        root.protocol("WM_DELETE_WINDOW", partial(setattr, self, "closed_by_user", True))
        root.bind("<KeyPress>", self._on_key_down)
        root.bind("<KeyRelease>", self._on_key_up)
        root.bind("<ButtonPress>", partial(self._on_button, down=True))
        root.bind("<ButtonRelease>", partial(self._on_button, down=False))
        root.bind("<Motion>", self._on_motion)
        root.bind("<MouseWheel>", self._on_wheel)
        root.bind("<FocusOut>", lambda _: inputs.release_all())
        root.report_callback_exception = self._keep  # Tk would print Ctrl-C, and carry on.
        self._raised: BaseException | None = None

    def _keep(self, _: object, error: BaseException, __: object) -> None:
        self._raised = error

    def _on_key_down(self, event: Any) -> None:
        if event.char and event.char.isprintable():
            name = event.char
            self.inputs.typed += name
        else:
            name = _KEYS.get(event.keysym) or event.keysym.removesuffix("_L").removesuffix("_R")
        self._names[event.keycode] = name = name.lower() if len(name) == 1 else name
        self.inputs.key(name, down=True)

    def _on_key_up(self, event: Any) -> None:
        if name := self._names.pop(event.keycode, None):
            self.inputs.key(name, down=False)

    def _on_button(self, event: Any, *, down: bool) -> None:
        self._on_motion(event)
        # Before 8.7, Tk on macOS numbers the right button 2.
        swapped = self._is_mac and tkinter.TkVersion < 8.7 and event.num in (2, 3)
        if name := _BUTTONS.get(5 - event.num if swapped else event.num):
            self.inputs.key(name, down=down)
        elif down and event.num in _X11_WHEEL:
            self.inputs.add(events.MOTION, events.WHEEL, _X11_WHEEL[event.num])

    def _on_motion(self, event: Any) -> None:
        self.inputs.move(event.x / self._extent[0], event.y / self._extent[1])

    def _on_wheel(self, event: Any) -> None:
        counts_notches = self._is_mac and tkinter.TkVersion < 8.7
        self.inputs.add(events.MOTION, events.WHEEL, (0, event.delta * (events.WHEEL_NOTCH if counts_notches else 1)))

    def present(self, rows: Rows) -> None:
        image = Image.frombytes("RGB", (rows.shape[1], rows.shape[0]), rows.data, "raw", "RGBX")
        self._photo.paste(image if image.size == self._extent else image.resize(self._extent, Image.Resampling.NEAREST))

    def poll(self) -> None:
        try:
            self._root.update()
            self._root.winfo_exists()
        except tkinter.TclError:  # Destroyed from outside.
            self.closed_by_user = True
        if error := self._raised:
            self._raised = None
            raise error

    def set_title(self, title: str) -> None:
        self._root.title(title)

    def close(self) -> None:
        with contextlib.suppress(tkinter.TclError, RuntimeError):  # It is gone already, or belongs to another thread.
            self._root.destroy()
