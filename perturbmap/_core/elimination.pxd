from perturbmap._core.base cimport *


cdef extern from "elimination/tree.h" nogil:
    ctypedef struct pm_tree:
        pm_arena arena
        double work, least_bits


cdef class Tree:
    cdef pm_tree c
    cdef readonly Model model
    cdef readonly bint found
    cdef const pm_tree *built(self) except NULL
