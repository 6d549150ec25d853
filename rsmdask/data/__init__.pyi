from .dataset import describe_dataset as describe_dataset
from .ingestion import Ingestion as Ingestion
from .synthetic import PalmGenerator as PalmGenerator
