"""What DistributedOptimizer does: reduce gradients, and keep the ranks' replicas the same.

    backward        autograd hooks, which send gradients and wait for them at the end of a pass
    replica         one optimizer's state, from the backward passes to the step
    parameter_list  which parameters it has, and what the ranks call them
    parameter       whether a gradient is this rank's own, on its way, or reduced
    aliasing        gradients that share memory, and so cannot be reduced in place
    buckets         which gradients travel together
    overlap         whether buckets on the CPU are sent during the pass, or after it
    messages        the collectives that carry gradients
    exchange        how ranks that reached different parameters, or made more passes, still agree
    handover        what a rank has accumulated when it joins
    levelling       making the replicas the same again after join()
    companions      the same for schedulers and gradient scalers

Each backward pass reduces only what it added to a gradient, and adds the result to what was there.
So a gradient that has been reduced is never reduced again, whatever the script did to it since.
"""
