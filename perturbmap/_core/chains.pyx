"""Markov chains."""

from libc.stdint cimport uint16_t

from perturbmap._core.base cimport *


cdef extern from "chains/chains.h" nogil:
    enum: PM_LANES, PM_FORM_BINARY

    ctypedef struct pm_arena:
        pass

    ctypedef struct pm_sampler:
        pm_arena arena
        int form
        int64_t work

    ctypedef struct pm_pass:
        pm_key key
        uint64_t stream, time
        cbool reverse
        float *tally
        int n_groups

    void pm_arena_free(pm_arena *arena)
    int pm_sampler_build(pm_sampler *sampler, const pm_model *model, const double *reference, pm_run *run)
    bint pm_state_is_valid(const pm_model *model, const uint16_t *states, int64_t n_batches)
    int pm_anneal(const pm_sampler *sampler, pm_pass first, const double *betas, int64_t n_sweeps,
                  uint16_t *states, int64_t n_batches, double *gaps, pm_run *run)


LANES = PM_LANES


cdef class Kernel:
    cdef pm_sampler c
    cdef Model model
    cdef object reference

    def __cinit__(self, Model model not None, reference, Run run not None):
        self.model, self.reference = model, reference
        cdef const double *costs = <const double *>reading(
            reference, FLOAT64, <int64_t>model.c.n * model.c.n_labels)
        cdef int status
        with nogil:
            status = pm_sampler_build(&self.c, &model.c, costs, &run.c)
        run.check(status)

    def __dealloc__(self):
        pm_arena_free(&self.c.arena)

    @property
    def binary(self):
        return self.c.form == PM_FORM_BINARY

    @property
    def work(self):
        return self.c.work

    cdef uint16_t *states(self, array, int64_t n_batches) except? NULL:
        cdef uint16_t *states = <uint16_t *>writing(
            array.view("u1"), UINT8, 2 * n_batches * self.model.c.n * PM_LANES)
        if not pm_state_is_valid(&self.model.c, states, n_batches):
            raise ValueError("a chain's label is out of range")
        return states

    def anneal(self, state, betas, bytes key, uint64_t first_batch, bint reverse, gaps, Run run not None):
        cdef int64_t n_batches = len(state), n_sweeps = len(betas)
        cdef uint16_t *states = self.states(state, n_batches)
        cdef const double *steps = <const double *>reading(betas, FLOAT64, n_sweeps)
        cdef double *out = <double *>writing(gaps, FLOAT64, (n_sweeps + 1) * n_batches * PM_LANES)
        cdef pm_pass first
        first.key, first.stream, first.time, first.reverse = as_key(key), first_batch, 0, reverse
        first.tally, first.n_groups = NULL, 0
        cdef int status
        with nogil:
            status = pm_anneal(&self.c, first, steps, n_sweeps, states, n_batches, out, &run.c)
        run.check(status)
