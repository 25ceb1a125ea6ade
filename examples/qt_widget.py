"""Write arrays into a texture that a Qt QOpenGLWidget draws."""

import numpy as np
from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QMatrix4x4
from PySide6.QtOpenGL import QOpenGLTexture, QOpenGLTextureBlitter
from PySide6.QtOpenGLWidgets import QOpenGLWidget
from PySide6.QtWidgets import QApplication

import gfxbridge as gb


class ArrayWidget(QOpenGLWidget):
    # Qt makes the widget's context current in initializeGL and paintGL. Elsewhere, call makeCurrent() first.
    def initializeGL(self):
        self.texture, self.blitter = QOpenGLTexture(QOpenGLTexture.Target2D), QOpenGLTextureBlitter()
        self.texture.setFormat(QOpenGLTexture.RGBA8_UNorm)
        self.texture.setSize(256, 256)
        self.texture.allocateStorage()
        self.blitter.create()
        self.shared = gb.connect().share(gb.gl.Texture(self.texture.textureId()), access="w")

    def paintGL(self):
        down, across = np.indices((256, 256), np.uint8)
        self.shared.write(np.dstack([across, down, across ^ down]))
        self.blitter.bind()
        self.blitter.blit(self.texture.textureId(), QMatrix4x4(), QOpenGLTextureBlitter.OriginTopLeft)
        self.blitter.release()

    def closeEvent(self, event):
        self.makeCurrent()
        self.shared.close()
        self.texture.destroy()


app = QApplication([])
widget = ArrayWidget(size=QSize(256, 256))
widget.show()
print("Bottom left:", widget.grabFramebuffer().pixelColor(0, 255).name())
QTimer.singleShot(1000, widget.close)
app.exec()
