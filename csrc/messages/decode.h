/* The pass that chooses labels. */

/* Adds the cost of a port's edges, given the labels at their far ends. A clash stays finite, so that an
 * allowed label still beats a forbidden one. */
PM_INLINE void add_pair_costs(const pairing *pair, int kind, real cap, real ceiling,
                              const uint16_t *restrict far, real *restrict belief)
{
    const real *restrict weights = pair->weights, *restrict table = pair->table;
    int64_t n_out = pair->n_out;
    real chosen[WIDTH];
    EACH_LANE(l) chosen[l] = far[l];
    for (int32_t a = 0; a < pair->n_in; a++) {
        real costs[WIDTH];
        if (kind == PM_POTTS)
            EACH_LANE(l) {
                real weight = weights[l];
                costs[l] = chosen[l] != (real)a ? weight : 0;
            }
        else if (kind != PM_TABLE)
            EACH_LANE(l) {
                real distance = PM_MAX((real)a - chosen[l], chosen[l] - (real)a);
                distance = kind == PM_QUADRATIC ? distance * distance : distance;
                costs[l] = weighted(weights[l], PM_MIN(distance, cap));
            }
        else if (pair->form == PM_FORM_OWN)
            EACH_LANE(l) costs[l] = table[AT(a * n_out + far[l])];
        else
            EACH_LANE(l)
                costs[l] = weighted(pair->form == PM_FORM_SCALED ? weights[l] : weights[l] != 0,
                                    table[a * n_out + far[l]]);
        EACH_LANE(l) belief[AT(a)] += PM_MIN(costs[l], ceiling);
    }
}

/* Each variable takes its best label given those already chosen and the messages of the rest. */
PM_INLINE void decode(const visitor *self, int fixed, int64_t index)
{
    const pm_network *network = self->network;
    const pm_model *model = network->model;
    const pm_block_info *block = &network->blocks[index];
    const pm_port *ports = network->ports + block->port;
    int32_t count = label_count(fixed, block->n_labels);
    real *restrict belief = self->belief, least[WIDTH], best[WIDTH];
    sum_belief(self, index, count, ports + block->n_later, block->n_earlier);
    for (int32_t p = 0; p < block->n_later; p++) {
        int64_t at = (int64_t)ports[p].bundle * WIDTH;
        pairing pair =
            pairing_of(self, fixed, block, ports + p, (real *)network->weights + at, network->tables);
        uint16_t *far = self->sweep->chosen + at;
        for (int l = 0; gathers(ports + p) && l < WIDTH; l++)
            far[l] = self->sweep->chosen[sources_of(network, ports + p)[l]];
        add_pair_costs(&pair, model->kind, (real)model->cap, self->ceiling, far, belief);
    }
    EACH_LANE(l) least[l] = COPY(belief[l]), best[l] = 0;
    for (int32_t a = 1; a < count; a++)
        EACH_LANE(l) {
            best[l] = PM_MAX(best[l], belief[AT(a)] < least[l] ? (real)a : 0);
            least[l] = PM_MIN(belief[AT(a)], least[l]);
        }
    uint16_t labels[WIDTH];
    EACH_LANE(l) labels[l] = (uint16_t)(int32_t)best[l];
    int infeasible = 0;
    EACH_LANE(l) infeasible |= least[l] == INF;
    if (infeasible) self->totals->infeasible = true;
    for (int l = 0; l < WIDTH; l++)
        if (network->variables[AT(index)] >= 0)
            self->sweep->labels[network->variables[AT(index)]] = labels[l];
    for (const pm_port *port = ports + block->n_later, *end = port + block->n_earlier; port < end; port++)
        memcpy(self->sweep->chosen + (int64_t)port->bundle * WIDTH, labels, sizeof labels);
}
