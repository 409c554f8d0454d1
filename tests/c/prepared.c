#include "prepared.h"

#include "elimination/pass.h"

int by_elimination(const pm_model *model, prepared *out, pm_run *run)
{
    pm_arena arena = {0};
    pm_tree *tree = PM_NEW(&arena, pm_tree, 1);
    if (!tree) return PM_NO_MEMORY;
    tree->arena = arena;
    int status = pm_tree_build(tree, model, false, 1e9, run);
    out->parts = tree->arena;
    if (status != PM_OK) return status;
    return (out->plan = pm_elimination_plan(tree)) ? PM_OK : PM_NO_MEMORY;
}
