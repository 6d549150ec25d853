from .assessment import Assessment as Assessment
from .decisions import Decisions as Decisions
from .enrolment import Enrolment as Enrolment
from .gallery import Gallery as Gallery
from .listing import EnrolledPalm as EnrolledPalm
from .listing import EnrolledSample as EnrolledSample
