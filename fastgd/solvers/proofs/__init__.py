"""Lower bounds on J*. No solver stops on a small change in cost."""
