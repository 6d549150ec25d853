from .decisions import Decisions as Decisions
from .enrolment import Enrolment as Enrolment
from .gallery import Gallery as Gallery
