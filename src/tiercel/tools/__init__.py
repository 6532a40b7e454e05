"""Images, videos and meshes in files."""

from tiercel.tools.image import imread, imresize, imshow, imwrite
from tiercel.tools.np2ply import PLYWriter
from tiercel.tools.video import VideoManager
from tiercel.tools.vtk import write_vtk

__all__ = ["PLYWriter", "VideoManager", "imread", "imresize", "imshow", "imwrite", "write_vtk"]
