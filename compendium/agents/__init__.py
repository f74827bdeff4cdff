"""An agent makes one attempt at one lowering. It is given the lowering alone, which holds nothing private."""
