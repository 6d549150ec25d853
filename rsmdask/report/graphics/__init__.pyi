from .files import pdf_file as pdf_file
from .files import png_file as png_file
