# Any torch.nn.Module that takes a batch of faces; by default 112 x 112, RGB, and scaled from -1 to 1.
name: module
target: null  # the class or function that builds it, such as torchvision.models.resnet18
arguments: {}  # its keyword arguments, such as +embedder.arguments.num_classes=128
path: null  # a state dict to load into it
