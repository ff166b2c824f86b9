"""EmoBench-M: does a model read emotion in a clip?"""
